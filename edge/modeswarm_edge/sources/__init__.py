"""From a sensor to rows of numbers: `lines` reads text, `delimited` and `keyed` split it into fields, `channels`
says which fields are channels, and `reader` puts the three together."""
