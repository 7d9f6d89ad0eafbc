"""A barcode with a caption cannot be drawn."""

import io

import barcode
from barcode.writer import ImageWriter

barcode.get("ean13", "400638133393", writer=ImageWriter()).write(io.BytesIO())
