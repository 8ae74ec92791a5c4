"""Packs: many attempts in one job of an unchanged backend."""
