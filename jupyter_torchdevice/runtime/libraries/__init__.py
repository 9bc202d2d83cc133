"""All that needs a live library, in one file for each. The rest of the runtime asks through `runtime.adapters`."""
