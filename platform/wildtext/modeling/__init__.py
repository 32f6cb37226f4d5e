"""The networks as torch modules. Attribute names are keys of stored weights."""
