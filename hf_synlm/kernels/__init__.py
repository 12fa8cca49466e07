"""Tries, recurrent cells, grouped products, and the devices that they run on."""
