"""The audit and the comparison of audits: gathers the answers to the three questions."""
