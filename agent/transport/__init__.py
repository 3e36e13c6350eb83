"""How models travel. `links.Links` is the one interface; each transport fills in how bytes move."""
