"""What scanners export: DICOM, PAR/REC and Bruker."""
