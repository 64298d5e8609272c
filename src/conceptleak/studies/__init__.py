"""What held-out rows say of a predictor: frontier, interventions and leaf sizes."""
