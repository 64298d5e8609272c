"""What joins the parts: audits, renderings, loading, training and control."""
