"""The scheduled function asks the features what there is to do, and `status` what there is to show."""
