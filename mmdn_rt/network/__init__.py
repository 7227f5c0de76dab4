"""The torch modules. Equation numbers are those of the MMDN paper (Wan, Lai, Li, Zhou and Gao)."""
