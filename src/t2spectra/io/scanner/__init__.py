"""What scanners export: DICOM and PAR/REC."""
