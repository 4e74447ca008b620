"""Reading a patient's and a scan's facts from the free text of a radiology report."""
