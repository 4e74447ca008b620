-- A database as revision 0001 wrote it, with each card cut to one figure.
BEGIN TRANSACTION;
CREATE TABLE account (
	id VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	role VARCHAR NOT NULL, 
	password_hash VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_account PRIMARY KEY (id), 
	CONSTRAINT uq_account_name UNIQUE (name)
);
INSERT INTO "account" VALUES('9b567dcc1f0b4421adba41d3f6f6746d','admin','admin','$argon2id$v=19$m=65536,t=3,p=4$ItlUMFoVpxBUT7HEcKSySg$bZPW3AZ/qmiA4/DOojRdkqHQoDeico4AVWWTN0eOFTs','2026-12-27 05:39:18.698516');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE analysis (
	id VARCHAR NOT NULL, 
	case_id VARCHAR NOT NULL, 
	position INTEGER NOT NULL, 
	space INTEGER, 
	scan_id VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	sequence VARCHAR NOT NULL, 
	model VARCHAR NOT NULL, 
	answer JSON NOT NULL, 
	CONSTRAINT pk_analysis PRIMARY KEY (id), 
	CONSTRAINT fk_analysis_case_id FOREIGN KEY(case_id) REFERENCES scan_case (id)
);
INSERT INTO "analysis" VALUES('cb63529577554cd49a9766b08816d0d8','14b003d1868d46f5b84986a3163afb43',0,NULL,'21139eca258a4187a2f3475c334dcef7','2026-12-27 05:39:19.995309','T1','tumour bdf006d8','{"facts": {"file_kind": "picture", "modality": null, "series_number": null, "purpose": "diagnostic", "plane": null, "rows": 96, "cols": 96, "slices": 1, "volumes": 1, "spacing_mm": {"between_rows": null, "between_cols": null, "between_slices": null}, "min": 0.0, "max": 202.0, "mean": 38.6516, "warnings": []}, "verdict": "caution", "reasons": ["Unfamiliar sequence: the model saw few tumours on T1, and was hardly tested on it. It is made for contrast T1 and FLAIR.", "Low resolution: the head spans only about 88 pixels."], "sequence": "T1", "sequence_basis": "pixels", "supplied": {"sequence": null, "after_treatment": false, "child": false, "pixel_mm": null, "slice_mm": null, "plane": null}, "ood_score": 0.1777, "finding": false, "label": "none", "score": 1.0, "probability": null, "label_set": null, "outline": "tumour core", "lesions": [], "volume_ml": null, "caveats": ["This does not rule out a tumour, and the model looks for no other disease.", "One slice only: the rest of the brain was not seen."], "models": [{"name": "gate", "weights_sha256": "6df0676dab9e2651885d7c9f05cf7b8f3d1ac2fff0811fd6b1a6b051541e4f1d", "card_sha256": null}, {"name": "tumour", "weights_sha256": "bdf006d8ee5687c70a25203b42d573b777dea65234e2acdcbe7cd39a760aba61", "card_sha256": null}]}');
INSERT INTO "analysis" VALUES('2c40f508bcaa492aae832216f136739f','14b003d1868d46f5b84986a3163afb43',0,NULL,'21139eca258a4187a2f3475c334dcef7','2026-12-27 05:39:20.139852','T1','tumour bdf006d8','{"facts": {"file_kind": "picture", "modality": null, "series_number": null, "purpose": "diagnostic", "plane": null, "rows": 96, "cols": 96, "slices": 1, "volumes": 1, "spacing_mm": {"between_rows": null, "between_cols": null, "between_slices": null}, "min": 0.0, "max": 202.0, "mean": 38.6516, "warnings": []}, "verdict": "caution", "reasons": ["Unfamiliar sequence: the model saw few tumours on T1, and was hardly tested on it. It is made for contrast T1 and FLAIR.", "Low resolution: the head spans only about 88 pixels.", "The patient is a child, and the model was not tested on children."], "sequence": "T1", "sequence_basis": "pixels", "supplied": {"sequence": null, "after_treatment": false, "child": true, "pixel_mm": null, "slice_mm": null, "plane": null}, "ood_score": 0.1777, "finding": false, "label": "none", "score": 1.0, "probability": null, "label_set": null, "outline": "tumour core", "lesions": [], "volume_ml": null, "caveats": ["This does not rule out a tumour, and the model looks for no other disease.", "One slice only: the rest of the brain was not seen."], "models": [{"name": "gate", "weights_sha256": "6df0676dab9e2651885d7c9f05cf7b8f3d1ac2fff0811fd6b1a6b051541e4f1d", "card_sha256": null}, {"name": "tumour", "weights_sha256": "bdf006d8ee5687c70a25203b42d573b777dea65234e2acdcbe7cd39a760aba61", "card_sha256": null}]}');
INSERT INTO "analysis" VALUES('e5500a1f15834e0ca64b776bb16ad7e8','3a077de9714a47e883ca1da54fa12c4d',0,0,'7fec0c1c5b104762b7044bb7d9ee43c6','2026-12-27 05:39:20.393096','other','gate 6df0676d','{"facts": {"file_kind": "dicom", "modality": "MR", "series_number": null, "purpose": "diagnostic", "plane": "axial", "rows": 8, "cols": 8, "slices": 2, "volumes": 1, "spacing_mm": {"between_rows": 1.0, "between_cols": 1.0, "between_slices": 5.0}, "min": 1.0, "max": 249.0, "mean": 127.6797, "warnings": []}, "verdict": "refused", "reasons": ["The image is too small to read: its subject spans 8 pixels."], "sequence": "other", "sequence_basis": null, "supplied": {"sequence": null, "after_treatment": false, "child": false, "pixel_mm": null, "slice_mm": null, "plane": null}, "ood_score": 2.0, "finding": null, "label": null, "score": null, "probability": null, "label_set": null, "outline": null, "lesions": [], "volume_ml": null, "caveats": [], "models": [{"name": "gate", "weights_sha256": "6df0676dab9e2651885d7c9f05cf7b8f3d1ac2fff0811fd6b1a6b051541e4f1d", "card_sha256": null}]}');
CREATE TABLE card (
	weights_sha256 VARCHAR NOT NULL, 
	card JSON NOT NULL, 
	CONSTRAINT pk_card PRIMARY KEY (weights_sha256)
);
INSERT INTO "card" VALUES('bdf006d8ee5687c70a25203b42d573b777dea65234e2acdcbe7cd39a760aba61','{"format_version": 1, "name": "tumour", "title": "Tumour model", "weights_sha256": "bdf006d8ee5687c70a25203b42d573b777dea65234e2acdcbe7cd39a760aba61", "input_px": 192, "thresholds": {"mark_from": 0.9, "type_temperature": 1.183, "type_set_mass": 0.9}, "intended_use": "Outlines brain tumours on MRI of adults, for research. On contrast T1 it outlines the tumour core and chooses among glioma, meningioma and pituitary tumour. On FLAIR it outlines the whole abnormality and gives no type.", "method": "A ResNet-18 encoder, pretrained on ImageNet (timm/resnet18.a1_in1k), with a feature pyramid and heads for outline, presence and type. Trained on 168,000 augmented slices of up to 192 px, and quantized to 8 bits. It sees one slice at a time; touching outlines are joined into lesions.", "limits": ["It knows no other disease, and can mark one as a tumour.", "Every meningioma and pituitary tumour that it saw is from one source.", "It was taught to ignore lettering, arrows and calipers, with drawn ones only.", "It saw few tumours on plain T1 and T2, and none on DWI.", "It was not tested on children, or separately on scans after treatment.", "False alarms on healthy people''s FLAIR and contrast T1 studies are not measured.", "The error of its diameters and sides is not measured."], "sources": [{"name": "cheng", "credit": "Cheng et al., PLoS ONE 10(10), 2015, doi:10.6084/m9.figshare.1512427; CC BY 4.0", "patients": 124}, {"name": "lgg", "credit": "Buda, Saha and Mazurowski, 2019, from TCGA-LGG; treated as CC BY-NC-SA 4.0", "patients": 65}, {"name": "brats18", "credit": "BraTS 2018: Menze et al., 2015; Bakas et al., 2017 and 2018; research use", "patients": 12}, {"name": "ixi", "credit": "IXI, brain-development.org; CC BY-SA 3.0", "patients": 103}, {"name": "other-disease", "credit": "Lesjak et al., Ljubljana, CC BY; ISLES''22, Hernandez Petzsche et al., CC BY-SA 4.0", "patients": 2}], "terms": "For non-commercial research only, since some sources restrict commercial use and others'' terms are unconfirmed. Not a medical device.", "measured_with": {"tumour": "bdf006d8ee5687c70a25203b42d573b777dea65234e2acdcbe7cd39a760aba61", "gate": "6df0676dab9e2651885d7c9f05cf7b8f3d1ac2fff0811fd6b1a6b051541e4f1d"}, "metrics": [{"key": "cheng_type_accuracy", "tier": "development", "name": "Type named correctly", "meaning": "Accuracy: of slices with a tumour, the share given the right one of the three types. A slice that was refused, left unmarked or given no type counts as wrong. Higher is better.", "population": "contrast T1, three tumour types (cheng)", "sequence": "T1c", "is_share": true, "patients": 31, "cases": 484, "unit": "slices", "value": 0.9112, "low": 0.8548, "high": 0.9521, "verdict": null, "beside_result": true}], "population": "Adults with a known glioma, meningioma or pituitary tumour, from hospitals in China, the United States and Europe, beside healthy volunteers and people with multiple sclerosis. Tumours are far more common here than in any clinic.", "reference_standard": "The outlines and types published with each source. T1 and contrast T1 slices of lgg have no outline: the middle of the FLAIR outline stood in there, in training only.", "external_candidates": ["bdf006d8ee5687c70a25203b42d573b777dea65234e2acdcbe7cd39a760aba61"], "description": null}');
INSERT INTO "card" VALUES('6df0676dab9e2651885d7c9f05cf7b8f3d1ac2fff0811fd6b1a6b051541e4f1d','{"format_version": 1, "name": "gate", "title": "Input check", "weights_sha256": "6df0676dab9e2651885d7c9f05cf7b8f3d1ac2fff0811fd6b1a6b051541e4f1d", "input_px": 196, "thresholds": {"refuse_below": 0.814, "doubt_below": 0.923, "novel_above": 0.217}, "intended_use": "Runs first on every upload. It refuses what is not brain MRI, advises caution on brain MRI unlike the tumour model''s data, and recognizes the sequence.", "method": "A frozen DINOv2 encoder (facebook/dinov2-small), quantized to 8 bits, reads up to five slices from the middle of a series. Two logistic regressions on its features tell brain MRI from wrong uploads, and the sequences apart. Unfamiliarity is the distance to the nearest training slices of the tumour model''s sources.", "limits": ["MRI of the spine and neck is the wrong upload that it most often lets through.", "It can refuse a lone slice through the very top or the base of the head.", "It confuses plain T1 with contrast T1 and with T2 more often on unfamiliar scans.", "It often takes skull-stripped FLAIR from other hospitals for plain T1.", "It saw only a handful of DWI images, and no other sequence beyond the five it names."], "sources": [{"name": "cheng", "credit": "Cheng et al., PLoS ONE 10(10), 2015, doi:10.6084/m9.figshare.1512427; CC BY 4.0", "patients": 124}, {"name": "lgg", "credit": "Buda, Saha and Mazurowski, 2019, from TCGA-LGG; treated as CC BY-NC-SA 4.0", "patients": 65}, {"name": "brats18", "credit": "BraTS 2018: Menze et al., 2015; Bakas et al., 2017 and 2018; research use", "patients": 12}, {"name": "ixi", "credit": "IXI, brain-development.org; CC BY-SA 3.0", "patients": 103}, {"name": "other-disease", "credit": "Lesjak et al., Ljubljana, CC BY; ISLES''22, Hernandez Petzsche et al., CC BY-SA 4.0", "patients": 3}, {"name": "not-brain-mri", "credit": "MedPix, ACDC, BUSI, MoNuSeg, ImageNet samples, Cohen 2020, Hughes Cano et al., Valli\u00e8res et al.; terms mostly unconfirmed", "patients": 249}, {"name": "teaching", "credit": "MedPix 2.0, Siragusa et al., 2025; terms unconfirmed", "patients": 37}], "terms": "For non-commercial research only, since some sources restrict commercial use and others'' terms are unconfirmed. Not a medical device.", "measured_with": {"tumour": "bdf006d8ee5687c70a25203b42d573b777dea65234e2acdcbe7cd39a760aba61", "gate": "6df0676dab9e2651885d7c9f05cf7b8f3d1ac2fff0811fd6b1a6b051541e4f1d"}, "metrics": [{"key": "wrong_wrong_refused", "tier": "development", "name": "Wrong uploads refused", "meaning": "Of images that are not brain MRI, the share given no finding. Higher is better.", "population": "CT, X-ray, body MRI, photos and more", "sequence": null, "is_share": true, "patients": 61, "cases": 62, "unit": "uploads", "value": 0.9839, "low": 0.9508, "high": 1.0, "verdict": null, "beside_result": true}], "population": "Brain MRI from research and teaching collections, and wrong uploads: CT, radiographs, ultrasound, MRI of other parts, histology and photographs.", "reference_standard": "The modality, body part and sequence that each source states.", "external_candidates": ["6df0676dab9e2651885d7c9f05cf7b8f3d1ac2fff0811fd6b1a6b051541e4f1d"], "description": null}');
CREATE TABLE login (
	token_hash VARCHAR NOT NULL, 
	account_id VARCHAR NOT NULL, 
	expires_at DATETIME NOT NULL, 
	CONSTRAINT pk_login PRIMARY KEY (token_hash), 
	CONSTRAINT fk_login_account_id FOREIGN KEY(account_id) REFERENCES account (id)
);
INSERT INTO "login" VALUES('91040603cf071d0a914366b86345acccb9872c27f1a7d30efcad8c35c4c39c9d','9b567dcc1f0b4421adba41d3f6f6746d','2026-12-27 17:39:18.892954');
CREATE TABLE report (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	analysis_id VARCHAR NOT NULL, 
	reporter_id VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	comment VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	status VARCHAR NOT NULL, 
	decided_by VARCHAR, 
	decided_at DATETIME, 
	CONSTRAINT uq_report_analysis_id UNIQUE (analysis_id), 
	CONSTRAINT fk_report_analysis_id FOREIGN KEY(analysis_id) REFERENCES analysis (id), 
	CONSTRAINT fk_report_decided_by FOREIGN KEY(decided_by) REFERENCES account (id)
);
INSERT INTO "report" VALUES(1,'cb63529577554cd49a9766b08816d0d8','guest','missed tumour','left frontal','2026-12-27 05:39:20.409669','confirmed','9b567dcc1f0b4421adba41d3f6f6746d','2026-12-27 05:39:20.414534');
INSERT INTO "report" VALUES(2,'2c40f508bcaa492aae832216f136739f','guest','other','','2026-12-27 05:39:20.420738','open',NULL,NULL);
CREATE TABLE scan_case (
	id VARCHAR NOT NULL, 
	code VARCHAR NOT NULL, 
	owner_id VARCHAR NOT NULL, 
	upload_id VARCHAR NOT NULL, 
	label VARCHAR NOT NULL, 
	answer_hidden BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_scan_case PRIMARY KEY (id)
);
INSERT INTO "scan_case" VALUES('14b003d1868d46f5b84986a3163afb43','84P6-TXT5','guest','9a35a2ccf9004a29801dd08885ea4eb8','follow-up',0,'2026-12-27 05:39:19.825551');
INSERT INTO "scan_case" VALUES('3a077de9714a47e883ca1da54fa12c4d','6RGH-26KQ','9b567dcc1f0b4421adba41d3f6f6746d','0230b9dc7ba842b1be761485ce6053b4','',0,'2026-12-27 05:39:20.182489');
CREATE TABLE setup_link (
	token_hash VARCHAR NOT NULL, 
	CONSTRAINT pk_setup_link PRIMARY KEY (token_hash)
);
CREATE INDEX ix_scan_case_code ON scan_case (code);
CREATE INDEX ix_scan_case_upload_id ON scan_case (upload_id);
CREATE INDEX ix_scan_case_owner_id ON scan_case (owner_id);
CREATE INDEX ix_analysis_case_id ON analysis (case_id);
CREATE INDEX ix_report_status ON report (status);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('report',3);
COMMIT;
