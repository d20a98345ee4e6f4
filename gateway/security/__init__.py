"""Finds out who a client is: from its certificate, by SASL, or from its address."""
