"""A session as one HTML page that needs nothing else, runs nothing and fetches nothing."""

from omk_coding_agent.export.page import export_html, render_html

__all__ = ["export_html", "render_html"]
