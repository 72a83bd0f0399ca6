"""One module for each command of ``horolab``. ``experiments.main`` says what it must hold."""
