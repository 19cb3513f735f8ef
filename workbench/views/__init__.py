"""What is drawn, as JSON documents and plotly figures. Nothing here knows about Jupyter."""
