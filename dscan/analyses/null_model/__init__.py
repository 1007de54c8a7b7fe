"""The model of a trait without any pair: its scale, its main effects and its relatedness."""
