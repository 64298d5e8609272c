"""Pictures, laid out once as scenes and then written as SVG or through matplotlib."""
