"""PLDC: `cloud` pools, `density` and `lips` find candidates, `valley` and `tree` merge them, `count` selects."""
