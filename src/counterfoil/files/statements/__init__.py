"""The formats in which banks deliver statements: OFX, CAMT.053 and MT940."""
