"""Files on any store: locations, packs, and the layout of a run's folder."""
