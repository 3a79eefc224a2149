shoal_test(api FOLDERS . LIBRARIES shoal::client shoal_ps)
set_target_properties(api_test PROPERTIES UNITY_BUILD OFF)
