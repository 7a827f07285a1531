"""Works on the readings where they lie: `uploads` are learned and judged here, and the `finder` asks the gateways."""
