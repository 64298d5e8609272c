"""Pictures: plain shapes, and their forms as SVG and through matplotlib."""
