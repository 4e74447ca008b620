"""Streamlit pages and HTTP routes."""
