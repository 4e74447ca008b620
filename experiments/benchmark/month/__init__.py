"""A month of studies in an hour: replayed through Orthanc to a real site, and checked."""
