"""How an image came about: its noise, its blur, and the data term that follows from them."""
