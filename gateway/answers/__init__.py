"""The parts of a cited answer: its plan, its evidence, the model, and the check on its text."""
