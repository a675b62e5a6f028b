"""Results turned into what to draw. Painters know these layers and no statistics."""
