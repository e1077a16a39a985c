"""Writers of synthetic DICOM and PAR/REC exports.

Each takes a (x, y, slices, echoes) signal and a right-handed or left-handed affine without shear. With a left-handed
one such as `AFFINE`, the readers give both back as they were.
"""

from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from scipy.spatial.transform import Rotation

AFFINE = np.eye(4)
AFFINE[:3, :3] = Rotation.from_euler("xyz", [12, -7, 20], degrees=True).as_matrix() @ np.diag([-0.9, 1.25, 3.0])
AFFINE[:3, 3] = [40, -55, 12]

DETAILS = {
    "PatientName": "Zebedee^Quilla",
    "PatientID": "X9917731",
    "PatientBirthDate": "19510203",
    "InstitutionName": "Mirkwood Infirmary",
    "StationName": "MRC40404",
}
SECRETS = ("Zebedee", "Quilla", "X9917731", "19510203", "Mirkwood", "MRC40404")
PAR_COLUMNS = (
    "slice number; echo number; dynamic scan number; cardiac phase number; image_type_mr; scanning sequence; "
    "index in REC file; image pixel size; scan percentage; recon resolution (x y); rescale intercept; rescale slope; "
    "scale slope; window center; window width; image angulation (ap,fh,rl); image offcentre (ap,fh,rl); "
    "slice thickness; slice gap; image_display_orientation; slice orientation; fmri_status_indication; "
    "image_type_ed_es; pixel spacing (x,y); echo_time; dyn_scan_begin_time; trigger_time; diffusion_b_factor; "
    "number of averages; image_flip_angle; cardiac frequency; minimum RR-interval; maximum RR-interval; TURBO factor; "
    "Inversion delay; diffusion b value number; gradient orientation number; contrast type; "
    "diffusion anisotropy type; diffusion (ap, fh, rl); label type"
)
RAS_TO_LPS = np.array([-1, -1, 1])


def dataset(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def _decimals(values):
    return [f"{value:.7f}" for value in np.ravel(values)]


def _common(shape, series, attributes):
    common = dataset(
        Modality="MR",
        Manufacturer="SIEMENS",
        StudyInstanceUID="1.2.3",
        SeriesInstanceUID=f"1.2.3.{series}",
        SeriesNumber=series,
        SeriesDescription="Zebedee se_mc",
        MRAcquisitionType="2D",
        MagneticFieldStrength=3,
        Columns=shape[0],
        Rows=shape[1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=0,
        SOPInstanceUID=uid.generate_uid(),
        **DETAILS,
    )
    common.update(attributes)
    return common


def _planes(signal, affine):
    """For each image: its slice, its echo, its pixels from the top row down, and its geometry."""
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    orientation = _decimals([affine[:3, 0] / sizes[0] * RAS_TO_LPS, -affine[:3, 1] / sizes[1] * RAS_TO_LPS])
    for echo in range(signal.shape[3]):
        for z in range(signal.shape[2]):
            geometry = {
                "ImagePositionPatient": _decimals((affine @ [0, signal.shape[1] - 1, z, 1])[:3] * RAS_TO_LPS),
                "ImageOrientationPatient": orientation,
                "PixelSpacing": _decimals([sizes[1], sizes[0]]),
                "SliceThickness": f"{sizes[2]:.5f}",
            }
            yield z, echo, signal[:, ::-1, z, echo].T, geometry


def _philips_scaled(target, pixels):
    """Fill 12 bits, with a displayed value that does not undo this, as Philips may. Gives the stored values."""
    scale_slope = float(np.float32(4000 / pixels.max()))
    target.RescaleSlope, target.RescaleIntercept = f"{scale_slope:.6f}", "0"
    target.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", scale_slope)
    return pixels * scale_slope


def _save(image, pixels, path, syntax):
    image.PixelData = np.rint(pixels).astype("<u2" if syntax.is_little_endian else ">u2").tobytes()
    image["PixelData"].VR = "OW"
    image.file_meta = pydicom.dataset.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax.is_compressed else syntax
    if syntax == uid.RLELossless:
        image.compress(syntax)
    path.parent.mkdir(parents=True, exist_ok=True)
    pydicom.dcmwrite(path, image, enforce_file_format=True)
    if syntax.is_compressed and syntax != uid.RLELossless:
        _compress(path, syntax)
    return path


def _compress(path, syntax):
    import gdcm

    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str.__str__(syntax))))
    change.SetInput(reader.GetImage())
    assert change.Change()
    image = pydicom.dcmread(path)
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    # GDCM rewrites the geometry too, so only its pixels are kept.
    image["PixelData"] = pydicom.dcmread(path)["PixelData"]
    image.file_meta.TransferSyntaxUID = syntax
    image.save_as(path)


def write_dicom(
    folder, signal, times_ms, affine=AFFINE, *, series=5, syntax=uid.ExplicitVRLittleEndian, philips=False, **attributes
):
    """Classic files, named after the patient and in no useful order. Gives their paths, by echo and then slice.

    Values are rounded to uint16; `philips` scales each image on its own first. `attributes` override the header.
    """
    paths = []
    for number, (z, echo, pixels, geometry) in enumerate(_planes(signal, affine), 1):
        own = {
            "SOPClassUID": uid.MRImageStorage,
            "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND"],
            "ScanningSequence": "SE",
            "RepetitionTime": 2000,
            "EchoTime": f"{times_ms[echo]:g}",
            "EchoNumbers": echo + 1,
            "InstanceNumber": z * signal.shape[3] + echo + 1,
        }
        vendor = {"Manufacturer": "Philips Medical Systems"} if philips else {}
        image = _common(signal.shape, series, own | geometry | vendor | attributes)
        name = f"ZEBEDEE_QUILLA.MR.{image.SOPInstanceUID[-9:]}.{number}.IMA"
        paths.append(_save(image, _philips_scaled(image, pixels) if philips else pixels, Path(folder) / name, syntax))
    return paths


def write_enhanced_dicom(
    path, signal, times_ms, affine=AFFINE, *, series=5, syntax=uid.ExplicitVRLittleEndian, philips=False, **attributes
):
    """One multi-frame file. A complex signal gives magnitude frames and phase frames."""
    parts = {"MAGNITUDE": abs(signal)}
    if np.iscomplexobj(signal):
        parts["PHASE"] = 600 * (np.angle(signal) + np.pi)
    frames, stored = [], []
    for index, (part, values) in enumerate(parts.items()):
        for z, echo, pixels, geometry in _planes(values, affine):
            frame_type = dataset(FrameType=["ORIGINAL", "PRIMARY", "T2", "NONE"], ComplexImageComponent=part)
            content = dataset(
                StackID="1", InStackPositionNumber=z + 1, DimensionIndexValues=[1, z + 1, echo + 1, index]
            )
            frame = dataset(
                MREchoSequence=[dataset(EffectiveEchoTime=float(times_ms[echo]))],
                MRImageFrameTypeSequence=[frame_type],
                FrameContentSequence=[content],
                PlanePositionSequence=[dataset(ImagePositionPatient=geometry.pop("ImagePositionPatient"))],
                PlaneOrientationSequence=[dataset(ImageOrientationPatient=geometry.pop("ImageOrientationPatient"))],
                PixelMeasuresSequence=[dataset(**geometry)],
            )
            if philips:
                classic = dataset(EchoNumbers=echo + 1)
                pixels = _philips_scaled(classic, pixels)
                frame.PixelValueTransformationSequence = [classic.group_dataset(0x0028)]
                frame.add_new(0x20050014, "LO", "Philips MR Imaging DD 005")
                frame.add_new(0x2005140F, "SQ", [classic])
            frames.append(frame)
            stored.append(pixels)
    own = {
        "SOPClassUID": uid.EnhancedMRImageStorage,
        "ImageType": ["ORIGINAL", "PRIMARY", "T2", "NONE"],
        "EchoPulseSequence": "SPIN",
        "InstanceNumber": 1,
        "NumberOfFrames": len(frames),
        "PerFrameFunctionalGroupsSequence": frames,
        "SharedFunctionalGroupsSequence": [
            dataset(MRTimingAndRelatedParametersSequence=[dataset(RepetitionTime=2000)])
        ],
    }
    vendor = {"Manufacturer": "Philips Medical Systems"} if philips else {}
    return _save(_common(signal.shape, series, own | vendor | attributes), np.array(stored), Path(path), syntax)


def write_parrec(path, signal, times_ms, *, orientation=1, angles_deg=(8, -5, 14), types=(0,), dynamics=1, sequence=1):
    """A version 4.2 pair, each image scaled on its own; gives the PAR's path. Voxels are 0.9 x 0.9 x 3 mm.

    `orientation` is 1 (transverse), 2 (sagittal) or 3 (coronal). Each of `types` (0 magnitude, 3 phase) and each
    dynamic n repeats the signal, times (type + n). Angles and positions are in the order ap, fh, rl.
    """
    columns, rows, slices, echoes = signal.shape
    ap, fh, rl = angles_deg
    axis = {1: [0, 1, 0], 2: [0, 0, -1], 3: [1, 0, 0]}[orientation]
    step = 3 * Rotation.from_euler("ZXY", [rl, ap, fh], degrees=True).apply(axis)
    centre = np.array([-5.0, 12.0, 7.0])
    lines, stored = [], []
    for z, dynamic, kind, echo in np.ndindex(slices, dynamics, len(types), echoes):
        pixels = signal[:, ::-1, z, echo].T * (types[kind] + dynamic + 1)
        scale_slope = float(f"{4000 / pixels.max():.5e}")
        position = " ".join(f"{value:.2f}" for value in centre + (z - (slices - 1) / 2) * step)
        lines.append(
            f"{z + 1} {echo + 1} {dynamic + 1} 1 {types[kind]} {sequence} {len(lines)} 16 100 {columns} {rows} "
            f"0.0 {scale_slope} {scale_slope} 1070 1860 {ap} {fh} {rl} {position} 2.5 0.5 0 {orientation} 0 2 0.9 0.9 "
            f"{times_ms[echo]:.2f} 0.0 0.0 0.0 1 90.0 0 0 0 {echoes} 0.0 1 1 8 0 0.0 0.0 0.0 1"
        )
        stored.append(np.rint(pixels * scale_slope))
    general = {
        "Patient name": "Zebedee Quilla",
        "Examination name": "Mirkwood",
        "Protocol name": "MWI",
        "Examination date/time": "2020.01.02 / 10:11:12",
        "Acquisition nr": 5,
        "Reconstruction nr": 1,
        "Max. number of cardiac phases": 1,
        "Max. number of echoes": echoes,
        "Max. number of slices/locations": slices,
        "Max. number of dynamics": dynamics,
        "Max. number of mixes": 1,
        "Patient position": "Head First Supine",
        "Technique": "GraSE" if sequence == 1 else "FFE",
        "Scan mode": "MS",
        "Repetition time [ms]": 2000,
        "Angulation midslice(ap,fh,rl)[degr]": f"{ap} {fh} {rl}",
        "Off Centre midslice(ap,fh,rl) [mm]": " ".join(map(str, centre)),
        "Dynamic scan      <0=no 1=yes> ?": int(dynamics > 1),
        "Diffusion         <0=no 1=yes> ?": 0,
    }
    text = [
        "# === DATA DESCRIPTION FILE ===",
        "# CLINICAL TRYOUT             Research image export tool     V4.2",
        *(f".    {key:35}:   {value}" for key, value in general.items()),
        "# === IMAGE INFORMATION DEFINITION ===",
        "#  The rest of this file contains one line for each image:",
        "#",
        *(f"#  {column} (number)" for column in PAR_COLUMNS.split("; ")),
        "#",
        "# === IMAGE INFORMATION ===",
        "#  sl ec dyn ph ty",
        "",
        *(f"  {line}" for line in lines),
        "# === END OF DATA DESCRIPTION FILE ===",
    ]
    path = Path(path).with_suffix(".PAR")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(text) + "\n", newline="\r\n")
    np.array(stored, "<u2").tofile(path.with_suffix(".REC"))
    return path


def convert(source, folder):
    """dcm2niix's images of a folder or a PAR file, in no particular order, each with its sidecar."""
    import json
    import subprocess

    import dcm2niix
    import nibabel as nib

    folder.mkdir()
    subprocess.run([dcm2niix.bin, "-g", "i", "-f", "scan", "-o", folder, source], check=True, capture_output=True)
    return [(nib.load(path), json.loads(path.with_suffix(".json").read_text())) for path in folder.glob("*.nii")]


def write_bruker(scan, signal, times_ms, affine=AFFINE, *, volume=False, reconstruction=1, repeats=1, **parameters):
    """A ParaVision scan in the numbered folder `scan`, each frame scaled on its own; gives the reconstruction's folder.

    With `volume` it is 3-D, and a complex signal is stored as two parts. Repeat n is the signal times n.
    """
    columns, rows, slices, echoes = signal.shape
    parts = [signal.real, signal.imag] if np.iscomplexobj(signal) else [signal]
    images = [n * part[:, ::-1] for part in parts for n in range(1, repeats + 1)]
    planes = [slice(None)] if volume else range(slices)
    frames = [image[:, :, z, echo] for image in images for z in planes for echo in range(echoes)]
    slopes = [np.abs(frame).max() / 30000 for frame in frames]
    groups = {"ECHO": echoes, "SLICE": len(planes), "CYCLE": repeats, "COMPLEX": len(parts)}
    groups = [f"({count}, <FG_{name}>, <>, 0, 0)" for name, count in groups.items() if count > 1]
    sizes, dimensions = np.linalg.norm(affine[:3, :3], axis=0), 3 if volume else 2
    directions = (affine[:3, :3] / sizes * [1, -1, 1]).T * RAS_TO_LPS
    corners = [(affine @ [0, rows - 1, z, 1])[:3] * RAS_TO_LPS for z in range(len(planes))]
    usual = {
        "VisuCreatorVersion": "<6.0.1>",
        "VisuCoreFrameCount": len(frames),
        "VisuCoreDim": dimensions,
        "VisuCoreSize": [columns, rows, slices][:dimensions],
        "VisuCoreDimDesc": ["spatial"] * dimensions,
        "VisuCoreExtent": (sizes * signal.shape[:3])[:dimensions],
        "VisuCoreFrameThickness": [sizes[2] * (slices if volume else 1)],
        "VisuCoreOrientation": [directions.ravel()] * len(planes),
        "VisuCorePosition": corners,
        "VisuCoreDataOffs": [0] * len(frames),
        "VisuCoreDataSlope": slopes,
        "VisuCoreFrameType": ["REAL_IMAGE", "IMAGINARY_IMAGE"] if len(parts) > 1 else ["MAGNITUDE_IMAGE"],
        "VisuCoreWordType": "_16BIT_SGN_INT",
        "VisuCoreByteOrder": "littleEndian",
        "VisuFGOrderDescDim": len(groups),
        "VisuFGOrderDesc": groups,
        "VisuSubjectName": "<Zebedee^Quilla>",
        "VisuInstitution": "<Mirkwood>",
        "VisuExperimentNumber": scan.name,
        "VisuAcquisitionProtocol": "<Zebedee_MSME>",
        "VisuAcqRepetitionTime": [2000],
        "VisuAcqEchoTime": times_ms,
        "VisuAcqEchoSequenceType": "SpinEcho",
        "VisuAcqImagingFrequency": 300.3,
    }
    lines = ["##TITLE=Parameter List, ParaVision 6.0.1", "##JCAMPDX=4.24", "##DATATYPE=Parameter Values"]
    for name, value in (usual | parameters).items():
        size = f"( {', '.join(map(str, np.shape(value)))} )\n" if np.ndim(value) else ""
        lines.append(f"##${name}={size}{' '.join(map(str, np.ravel(value)))}")
    folder = scan / "pdata" / str(reconstruction)
    folder.mkdir(parents=True)
    (folder / "visu_pars").write_text("\n".join([*lines, "##END=", ""]))
    stored = [np.rint(frame / slope).ravel("F") for frame, slope in zip(frames, slopes, strict=True)]
    np.array(stored, "<i2").tofile(folder / "2dseq")
    return folder
