"""Presents a group as people and programs see it. The API, the page, the report and replay all show these views."""
