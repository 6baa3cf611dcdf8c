"""zcube inside inference servers. Importing this package imports none of them."""
