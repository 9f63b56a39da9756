"""The best option for each block of columns, by branch and bound on a dual decomposition.

Choosing the options is MAP inference, with a factor for each tree and one for the budget. The bound
is that of Globerson and Jaakkola (2007), "Fixing max-product", with the star updates of Sontag,
Globerson and Jaakkola (2011), "Introduction to dual decomposition for inference".
"""
