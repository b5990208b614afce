"""The `Loader`, and the stages that it joins. `epoch.py` has the one list of them."""
