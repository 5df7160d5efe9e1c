"""The proving ground: seeded systems whose truth is known."""
