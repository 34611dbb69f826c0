"""The one way out: every call to a vendor, a page, the model or a list goes through here."""
