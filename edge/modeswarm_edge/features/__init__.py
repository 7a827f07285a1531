"""From rows to the samples that are learned."""
