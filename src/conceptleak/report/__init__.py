"""Renderings of findings and models: terminal, HTML, Markdown, SVG and figures."""
