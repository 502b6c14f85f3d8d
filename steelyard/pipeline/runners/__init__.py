"""Where a run's graph is carried out. Only the modules that must import Beam do, and late."""
