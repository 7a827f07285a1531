"""Keeps samples on a disk. `columns` packs them, `chunks` files them, and `archive` holds one device's.

A gateway's archives share one `store`, which has the budget and the write log. The host's uploads are chunks too.
"""
