"""Gateways, a broker and hosts in one process, on a virtual clock, with the real agent and host logic.

Usage: python -m simulation [FAULTS [SEED]], in this folder's parent. `network` and `disk` stand in for the world,
`machines` are the real parts, `faults` upset them, and `audit` holds the result against what truly happened.
"""
