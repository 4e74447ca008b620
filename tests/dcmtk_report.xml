<?xml version="1.0" encoding="UTF-8"?>
<report type="Comprehensive SR">
<sopclass uid="1.2.840.10008.5.1.4.1.1.88.33"/>
<modality>SR</modality>
<device><manufacturer>ACME AI</manufacturer><model>Brain</model><version>3.0</version></device>
<patient><id>{PatientID}</id><name><last>Zebulon</last></name></patient>
<study uid="{StudyInstanceUID}"/>
<series uid="{uid}.1"><number>800</number></series>
<instance uid="{uid}.2"><number>1</number></instance>
<document>
<completion flag="COMPLETE"/><verification flag="UNVERIFIED"/>
<content><date>2026-03-02</date><time>10:00:00</time>
<container flag="SEPARATE">
  <concept><value>126000</value><scheme><designator>DCM</designator></scheme><meaning>Imaging Measurement Report</meaning></concept>
  <container flag="SEPARATE"><relationship>CONTAINS</relationship>
    <concept><value>126010</value><scheme><designator>DCM</designator></scheme><meaning>Imaging Measurements</meaning></concept>
    <container flag="SEPARATE"><relationship>CONTAINS</relationship>
      <concept><value>125007</value><scheme><designator>DCM</designator></scheme><meaning>Measurement Group</meaning></concept>
      <code><relationship>CONTAINS</relationship>
        <concept><value>121071</value><scheme><designator>DCM</designator></scheme><meaning>Finding</meaning></concept>
        <value>108369006</value><scheme><designator>SCT</designator></scheme><meaning>Neubildung</meaning>
      </code>
      <num><relationship>CONTAINS</relationship>
        <concept><value>118565006</value><scheme><designator>SCT</designator></scheme><meaning>Volume</meaning></concept>
        <value>1234.5</value><unit><value>mm3</value><scheme><designator>UCUM</designator></scheme><meaning>cubic millimeter</meaning></unit>
      </num>
    </container>
  </container>
</container>
</content>
</document>
</report>
