"""Algorithm 3.1 of Ataie, Gianniti, Ardagna and Movaghar, and the threshold search of their section 4.2."""
