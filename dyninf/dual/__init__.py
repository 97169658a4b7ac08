"""The reparameterization: messages, heights and scores, and the updates that raise the bound."""
