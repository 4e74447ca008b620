"""What a PACS is sent for a study. It names the patient, so it is only built in memory."""
