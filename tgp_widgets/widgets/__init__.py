"""The live explorer. It adds no mathematics to the engine."""
