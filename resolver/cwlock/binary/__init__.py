"""From the bytes of a wheel to facts about its GPU code."""
