"""How a pull request's change bears on its failures."""
