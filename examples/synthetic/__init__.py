"""An invented month in an invented repository. Only the inputs are made up: the pipeline does the rest."""
