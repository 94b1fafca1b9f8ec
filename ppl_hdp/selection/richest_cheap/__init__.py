"""The richest cheap model."""
