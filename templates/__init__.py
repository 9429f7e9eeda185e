"""Jinja2 templates; a package so that an installed wheel finds them."""
