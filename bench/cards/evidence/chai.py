"""A card in the form that the Coalition for Health AI proposes."""

from candidscan.bench.cards.evidence.stored import candidate_words
from candidscan.inference.product import VERSION
from candidscan.inference.wording import RESEARCH_ONLY
from candidscan.models.card import ModelCard
from candidscan.models.description import NOT_STATED
from candidscan.models.figures import metric_words
from candidscan.models.sources import limit_words, source_name

SAFETY_KEYS = ("false", "wrong", "ece", "coverage", "refused", "cautioned")


def chai_card(card: ModelCard) -> dict[str, object]:
    """Return the card in the sections of the Coalition for Health AI's model card.

    What a card does not hold is "Not stated.", never guessed.
    """
    added = card.description
    figures: dict[bool, list[str]] = {True: [], False: []}
    for metric in card.metrics:
        of_safety = not set(metric.key.split("_")).isdisjoint(SAFETY_KEYS)
        figures[of_safety].append(f"{metric.tier.capitalize()} tier. {metric_words(metric)}")
    sources = [f"{source_name(each.name)}, {each.patients} patients" for each in card.sources]
    return {
        "BasicInfo": {
            "ModelName": card.title,
            "ModelDeveloper": NOT_STATED if added else "CandidScan",
            "DeveloperContact": NOT_STATED,
        },
        "ReleaseInfo": {
            "ReleaseStage": "Research",
            "ReleaseDate": NOT_STATED,
            "ReleaseVersion": f"Weights {card.weights_sha256}, in CandidScan {VERSION}",
            "GlobalAvailability": card.terms,
            "RegulatoryApproval": NOT_STATED if added else "None",
        },
        "ModelSummary": {"Summary": card.intended_use, "Keywords": ["brain MRI", "research"]},
        "UsesAndDirections": {
            "IntendedUseAndWorkflow": card.intended_use,
            "PrimaryIntendedUsers": "Clinicians and researchers who study such models.",
            "HowToUse": "Upload a scan, and read the answer with its verdict, caveats and images.",
            "TargetedPatientPopulation": card.population,
            "CautionedOutOfScopeSettings": f"Any decision about a patient. {RESEARCH_ONLY}",
        },
        "Warnings": {
            "KnownRisksAndLimitations": list(map(limit_words, card.limits)),
            "KnownBiasesOrEthicalConsiderations": f"Not a clinic's mix: {card.population}",
            "ClinicalRiskLevel": "Not assessed.",
        },
        "TrustIngredients": {
            "AISystemFacts": {
                "OutcomesAndOutputs": card.intended_use,
                "ModelType": card.method,
                "FoundationModels": NOT_STATED if added else "See ModelType.",
                "InputDataSource": "Scans that users upload.",
                "OutputAndInputDataTypes": "DICOM, NIfTI or pictures in; text and outlines out.",
                "DevelopmentDataCharacterization": {
                    "TrainingData": [added.training_data] if added else sources,
                    "ReferenceStandard": card.reference_standard,
                },
                "BiasMitigationApproaches": NOT_STATED,
                "OngoingMaintenance": "Each site measures its field accuracy by blind audit.",
            },
            "TransparencyInformation": {
                "FundingSource": NOT_STATED,
                "StakeholdersConsulted": NOT_STATED,
            },
        },
        "KeyMetrics": {
            "UsefulnessUsabilityEfficacy": figures[False],
            "FairnessEquity": "Not measured." if added else "See the subgroup experiment's tables.",
            "SafetyReliability": figures[True],
        },
        "Resources": {
            "EvaluationReferences": [f"{card.name}-cases.csv", candidate_words(card)],
            "PeerReviewedPublications": NOT_STATED if added else "None",
            "PatientConsentOrDisclosure": NOT_STATED,
        },
        "Bibliography": [source.credit for source in card.sources],
    }
